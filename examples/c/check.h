/* Ends an example at its first error. */
#include <aioum.h>
#include <stdio.h>
#include <stdlib.h>

static void check(aioum_status status) {
    if (status != AIOUM_OK) {
        fprintf(stderr, "error %d: %s\n", status, aioum_error_message());
        exit(1);
    }
}
