/* Parallel calls, a failed tool, a restart and the end of the budget.
 *
 * Run `tour NODE STATE_DIR first`, stop it at any point, and run `tour NODE STATE_DIR second`.
 */
#include "check.h"

#include <pthread.h>
#include <string.h>

static aioum_agent *agent;
static const char *node;

/* Gives the aioum_result. */
static void *echo(void *arguments) {
    aioum_result *result;
    check(aioum_agent_call(agent, node, "echo", arguments, NULL, &result));
    return result;
}

static void show(const char *before, aioum_result *result, const char *after) {
    printf("%s%s%s", before, result->text.data, after);
    fflush(stdout);
    aioum_result_free(result);
}

static void show_spent(const char *when) {
    aioum_amount spent;
    check(aioum_agent_spent(agent, &spent));
    printf("%s: spent %s\n", when, spent.text);
}

static void first(void) {
    show("paid: ", echo("{\"text\": \"hello\"}"), "\n");

    char *texts[] = {"{\"text\":\"a\"}", "{\"text\":\"b\"}", "{\"text\":\"c\"}", "{\"text\":\"d\"}"};
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, echo, texts[i]);
    for (int i = 0; i < 4; i++) {
        void *result;
        pthread_join(threads[i], &result);
        show(i == 0 ? "parallel: " : " ", result, i == 3 ? "\n" : "");
    }

    aioum_result *none;
    if (aioum_agent_call(agent, node, "echo", "{}", NULL, &none) == AIOUM_TOOL_FAILED) {
        show_spent("failed tool");
    }
    show("paid: ", echo("{\"text\": \"suspend me\"}"), "\n");
    aioum_result_free(echo("{\"text\": \"kill me\"}"));
}

static void second(void) {
    show("paid: ", echo("{\"text\": \"again\"}"), "\n");

    aioum_result *none;
    aioum_status status = aioum_agent_call(agent, node, "echo", "{\"text\": \"more\"}", NULL, &none);
    if (status == AIOUM_BUDGET_EXCEEDED) {
        aioum_buffer price;
        aioum_amount remaining;
        check(aioum_error_figure("price", &price));
        check(aioum_agent_remaining(agent, &remaining));
        printf("refused: %s with %s left\n", price.data, remaining.text);
        aioum_buffer_free(&price);
    }
    check(aioum_agent_close(agent, NULL));
    show_spent("closed");
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: tour NODE STATE_DIR first|second\n", stderr);
        return 2;
    }
    node = argv[1];
    aioum_signer *signer;
    check(aioum_signer_from_hex(getenv("AIOUM_PRIVATE_KEY"), &signer));
    aioum_agent_options options = {
        .network = "devnet",
        .budget = "7.5 USDC",
        .deposit = "7 USDC",
        .signer = signer,
        .state_dir = argv[2],
    };
    check(aioum_agent_new(&options, &agent));
    aioum_signer_free(signer);

    (strcmp(argv[3], "first") == 0 ? first : second)();
    aioum_agent_free(agent);
    return 0;
}
