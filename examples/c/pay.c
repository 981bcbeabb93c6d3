/* Pays for one call. Start the devnet first, with `aioum devnet up`.
 *
 *     cc pay.c $(pkg-config --cflags --libs aioum) -o pay && ./pay
 */
#include "check.h"

int main(int argc, char **argv) {
    const char *node = argc > 1 ? argv[1] : "http://127.0.0.1:8546";

    aioum_agent_options options = {.network = "devnet", .budget = "5 USDC"};
    aioum_agent *agent;
    check(aioum_agent_new(&options, &agent));

    aioum_result *result;
    check(aioum_agent_call(agent, node, "wordcount", "{\"text\": \"pay per call\"}", NULL, &result));
    printf("%s for %s\n", result->text.data, result->price.text);
    aioum_result_free(result);

    check(aioum_agent_close(agent, NULL)); /* settles, takes the refund and rates the operator */
    aioum_agent_free(agent);
    return 0;
}
