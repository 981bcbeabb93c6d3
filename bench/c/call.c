/* One caller in C. Run `call NODE`. It prints names and seconds. */
#include <string.h>
#include <time.h>

#include "../../examples/c/check.h"

enum { LARGE = 1000000, MOST_SAMPLES = 1 << 20 };
static const double WARM_UP = 0.2, WINDOW = 0.7;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int ascending(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static double median_time(aioum_agent *agent, const char *node, const char *text, double window) {
    static double times[MOST_SAMPLES];
    static char arguments[LARGE + 16];
    snprintf(arguments, sizeof arguments, "{\"text\":\"%s\"}", text);
    size_t count = 0;
    for (double end = now() + window, start; (start = now()) < end && count < MOST_SAMPLES;) {
        aioum_result *result;
        check(aioum_agent_call(agent, node, "echo", arguments, NULL, &result));
        if (strcmp(result->text.data, text) != 0) abort();
        aioum_result_free(result);
        times[count++] = now() - start;
    }
    qsort(times, count, sizeof *times, ascending);
    return times[count / 2];
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    static char large[LARGE + 1];
    for (size_t at = 0; at < LARGE; at++) large[at] = "pay per call "[at % 13];

    aioum_agent_options options = {.network = "devnet", .budget = "1000 USDC"};
    aioum_agent *agent;
    check(aioum_agent_new(&options, &agent));
    const char *names[] = {"call", "large"}, *texts[] = {"pay per call", large};
    for (size_t size = 0; size < 2; size++) {
        median_time(agent, argv[1], texts[size], WARM_UP);
        printf("%s %g\n", names[size], median_time(agent, argv[1], texts[size], WINDOW));
    }
    check(aioum_agent_close(agent, NULL));
    aioum_agent_free(agent);
    return 0;
}
