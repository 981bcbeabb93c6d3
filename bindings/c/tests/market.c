/* The market, with three oracles of which the one in argv[1] lies. It spends 10 USDC. */
#include "expect.h"

static double longest(void *calls, const aioum_result *result) {
    ++*(int *)calls;
    return (double)result->text.len;
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    const char *question = "{\"question\": \"why?\"}";
    aioum_signer *key;
    aioum_agent *agent;
    OK(aioum_signer_from_hex(getenv("AIOUM_PRIVATE_KEY"), &key));
    OK(aioum_agent_new(&(aioum_agent_options){.network = "devnet", .budget = "90 USDC", .signer = key}, &agent));

    aioum_listings *listings;
    aioum_listing *listing;
    char targets[512] = "";
    FAILS(aioum_agent_search(agent, &(aioum_query){.limit = 101}, &listings), AIOUM_INVALID_ARGUMENT);
    OK(aioum_agent_search(agent, &(aioum_query){.words = "questions", .tool = "ask"}, &listings));
    for (size_t i = 0; i < 3; i++) {
        OK(aioum_listings_get(listings, i, &listing));
        SAME(listing->tool.data, "ask");
        EXPECT(strstr(listing->json.data, "\"price\":\"1 USDC\""));
        strcat(strcat(targets, i ? "," : ""), listing->target.data);
        aioum_listing_free(listing);
    }
    OK(aioum_listings_get(listings, 3, &listing));
    EXPECT(!listing);
    aioum_listings_free(listings);

    aioum_result *result;
    FAILS(aioum_agent_call(agent, "mcp:nothing", "ask", question, NULL, &result), AIOUM_NO_ROUTE);
    OK(aioum_agent_call(agent, "mcp:oracle", "ask", question, NULL, &result));
    aioum_result_free(result);

    int judged = 0;
    aioum_order order = {.targets = targets, .tool = "ask", .arguments = question};
    OK(aioum_agent_call_best(agent, &order, longest, &judged, &result));
    EXPECT(judged == 3 && strcmp(result->text.data, "41!") == 0);
    aioum_result_free(result);

    aioum_poll *poll;
    aioum_bytes32 hash;
    order.targets = "mcp:oracle";
    OK(aioum_agent_call_redundant(agent, &order, 0, &poll));
    OK(aioum_poll_hash(poll, &hash));
    OK(aioum_poll_result(poll, &result));
    SAME(result->text.data, "42");
    aioum_result_free(result);
    OK(aioum_poll_agreeing(poll, 2, &result));
    EXPECT(!result);
    OK(aioum_poll_dissenting(poll, 0, &result));
    SAME(result->operator_address.data, argv[1]);
    EXPECT(strstr(result->receipt.data, result->session_id.text));
    aioum_result_free(result);
    aioum_poll_free(poll);

    aioum_buffer failures;
    order.tool = "name", order.arguments = "{}";
    OK(aioum_agent_call_redundant(agent, &order, 3, &poll));
    FAILS(aioum_poll_result(poll, &result), AIOUM_NO_MAJORITY);
    expect_figure("price", NULL);
    OK(aioum_poll_dissenting(poll, 2, &result));
    EXPECT(result->text.len == 3);
    OK(aioum_poll_failures(poll, &failures));
    SAME(failures.data, "[]");
    aioum_buffer_free(&failures);
    aioum_result_free(result);
    aioum_poll_free(poll);

    OK(aioum_agent_close(agent, NULL));
    aioum_agent_free(agent);
    aioum_signer_free(key);
    return 0;
}
