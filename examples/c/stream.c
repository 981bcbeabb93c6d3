/* Streams from a model that a node sells. Usage: stream NODE_URL/v1 */
#include "check.h"

#include <string.h>

int main(int argc, char **argv) {
    char url[2048];
    snprintf(url, sizeof url, "%s/chat/completions", argc > 1 ? argv[1] : "http://127.0.0.1:8546/v1");
    const char *chat = "{\"model\": \"any\", \"stream\": true,"
                       " \"messages\": [{\"role\": \"user\", \"content\": \"pay per call\"}]}";
    aioum_agent *agent;
    check(aioum_agent_new(&(aioum_agent_options){.network = "devnet", .budget = "5 USDC"}, &agent));

    aioum_response *response;
    aioum_slice body = {chat, strlen(chat)};
    check(aioum_agent_request(agent, "POST", url, "content-type: application/json", body, NULL, &response));
    for (;;) {
        aioum_buffer part;
        check(aioum_response_read(response, &part));
        if (!part.data) break;
        fwrite(part.data, 1, part.len, stdout);
        aioum_buffer_free(&part);
    }

    uint16_t status;
    aioum_amount price;
    check(aioum_response_status(response, &status));
    check(aioum_response_price(response, &price));
    printf("HTTP %d for %s\n", status, price.text);
    aioum_response_free(response);
    check(aioum_agent_close(agent, NULL));
    aioum_agent_free(agent);
    return 0;
}
