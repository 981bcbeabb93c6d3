#include <aioum.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect(condition, __FILE__, __LINE__, #condition)
#define OK(call) EXPECT((call) == AIOUM_OK)
#define FAILS(call, status) EXPECT((call) == (status) && *aioum_error_message())
#define SAME(a, b) EXPECT(strcmp(a, b) == 0)

static void expect(bool holds, const char *file, int line, const char *text) {
    if (!holds) {
        fprintf(stderr, "%s:%d: %s (last error: %s)\n", file, line, text, aioum_error_message());
        exit(1);
    }
}

static void expect_figure(const char *name, const char *expected) {
    aioum_buffer figure;
    OK(aioum_error_figure(name, &figure));
    EXPECT(expected ? figure.data && strcmp(figure.data, expected) == 0 : !figure.data);
    aioum_buffer_free(&figure);
}
