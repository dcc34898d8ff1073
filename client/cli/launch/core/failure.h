/* Why an attempt failed on this host. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* As much of a cause as the daemon keeps. */
#define CLI_CAUSE_MAX 512
#define CLI_NO_RANK UINT32_MAX

typedef struct {
    char cause[CLI_CAUSE_MAX + 1]; /* "rank 3 exited with code 1: ValueError: boom"; one line */
    int exit_code;
    uint32_t rank;
    int64_t unix_ms; /* when it raised the exception, or else ended */
    bool secondary;  /* it looks as if it only lost its peers, or waited for them in vain */
} cli_failure;
