/* The agent layer, against the node in argv[1]. It spends 2 USDC. */
#include "expect.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int requests, releases, log_lines;

static int bump(int *counter) {
    pthread_mutex_lock(&lock);
    int count = ++*counter;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return count;
}

static void wait_for(const int *counter, int count) {
    pthread_mutex_lock(&lock);
    while (*counter < count) pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
}

/* Declines the first time. */
static void sign(void *key, const aioum_signing_request *request, const aioum_signing_reply *reply) {
    aioum_signature signature;
    if (bump(&requests) == 1) return;
    EXPECT(strstr(request->summary.data, "2 USDC"));
    OK(aioum_signer_sign_digest(key, &request->digest, &signature));
    OK(aioum_signing_reply_accept(reply, (aioum_slice){signature.bytes, sizeof signature.bytes}));
}

static void release(void *key) {
    (void)key;
    bump(&releases);
}

static void count_line(void *counter, int level, const char *line) {
    EXPECT(level >= 10 && *line);
    bump(counter);
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    const char *node = argv[1], *hello = "{\"text\": \"a\\u0000b\"}";
    aioum_signer *key;
    aioum_address address;
    OK(aioum_signer_from_hex(getenv("AIOUM_PRIVATE_KEY"), &key));
    OK(aioum_signer_address(key, &address));
    OK(aioum_log_set(count_line, &log_lines, 10));

    aioum_agent *agent;
    aioum_wallet wallet = {address.text, key, sign, release};
    aioum_agent_options options = {.network = "devnet", .wallet = &wallet, .timeout_seconds = 600};
    FAILS(aioum_agent_new(&options, &agent), AIOUM_INVALID_ARGUMENT);
    EXPECT(releases == 1);
    options.budget = options.deposit = "2 USDC";
    OK(aioum_agent_new(&options, &agent));

    aioum_result *result;
    FAILS(aioum_agent_call(agent, node, "echo", hello, NULL, NULL), AIOUM_INVALID_ARGUMENT);
    FAILS(aioum_agent_call(agent, node, "echo", "[", NULL, &result), AIOUM_INVALID_ARGUMENT);
    FAILS(aioum_agent_call(agent, node, "echo", hello, NULL, &result), AIOUM_SIGNER_FAILED);
    for (int i = 0; i < 3; i++) {
        aioum_call_options once = {.idempotency_key = i < 2 ? "first" : "second"};
        OK(aioum_agent_call(agent, node, "echo", hello, &once, &result));
        EXPECT(result->text.len == 3 && memcmp(result->text.data, "a\0b", 4) == 0);
        SAME(result->price.units.text, "1000000");
        aioum_result_free(result);
    }
    FAILS(aioum_agent_call(agent, node, "echo", hello, NULL, &result), AIOUM_BUDGET_EXCEEDED);
    expect_figure("spent", "2 USDC");
    EXPECT(requests == 2);

    aioum_buffer reports;
    OK(aioum_agent_close(agent, &reports));
    EXPECT(strstr(reports.data, "\"spent\":\"2 USDC\""));
    aioum_buffer_free(&reports);
    FAILS(aioum_agent_call(agent, node, "echo", hello, NULL, &result), AIOUM_CLOSED);
    aioum_agent_free(agent);

    wait_for(&releases, 2);
    wait_for(&log_lines, 1);
    aioum_signer_free(key);
    return 0;
}
