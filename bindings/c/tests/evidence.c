/* Calls the node in argv[1] and the API in argv[2], saves their evidence as argv[3] and argv[4],
 * and disputes the first. */
#include "expect.h"

int main(int argc, char **argv) {
    EXPECT(argc == 5);
    aioum_signer *key;
    aioum_agent *agent;
    OK(aioum_signer_from_hex(getenv("AIOUM_PRIVATE_KEY"), &key));
    aioum_agent_options options = {.network = "devnet", .budget = "30 USDC", .signer = key};
    OK(aioum_agent_new(&options, &agent));

    aioum_result *result;
    OK(aioum_agent_call(agent, argv[1], "echo", "{\"text\": \"hi\"}", NULL, &result));
    FAILS(aioum_result_save_evidence(NULL, argv[3]), AIOUM_INVALID_ARGUMENT);
    OK(aioum_result_save_evidence(result, argv[3]));
    FAILS(aioum_result_save_evidence(result, argv[3]), AIOUM_INVALID_ARGUMENT);

    aioum_response *response;
    aioum_buffer part;
    char body[4096];
    size_t length = 0;
    OK(aioum_agent_request(agent, "GET", argv[2], NULL, (aioum_slice){NULL, 0}, NULL, &response));
    for (;;) {
        OK(aioum_response_read(response, &part));
        if (!part.data) break;
        EXPECT(part.len <= sizeof body - length);
        memcpy(body + length, part.data, part.len);
        length += part.len;
        aioum_buffer_free(&part);
    }
    OK(aioum_response_save_evidence(response, (aioum_slice){body, length}, argv[4]));
    aioum_response_free(response);

    uint64_t number;
    aioum_buffer verdict;
    aioum_amount spendable, remaining;
    OK(aioum_agent_spendable(agent, &spendable));
    OK(aioum_agent_remaining(agent, &remaining));
    SAME(spendable.text, remaining.text);
    const char *session = result->session_id.text;
    FAILS(aioum_agent_dispute(agent, session, argv[4], &number), AIOUM_INVALID_ARGUMENT);
    OK(aioum_agent_dispute_published(agent, session, argv[3], "ipfs://bafy/tool", &number));
    OK(aioum_agent_verdict(agent, number, &verdict));
    EXPECT(strstr(verdict.data, "\"status\":\"open\"") && strstr(verdict.data, session));
    aioum_buffer_free(&verdict);
    aioum_result_free(result);
    FAILS(aioum_agent_call(agent, argv[1], "echo", "{}", NULL, &result), AIOUM_OPERATOR_REFUSED);

    OK(aioum_agent_close(agent, NULL));
    aioum_agent_free(agent);
    aioum_signer_free(key);
    return 0;
}
