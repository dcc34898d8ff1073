/* How the commands that show a job put it. The texts lie in the context's arena. */
#pragma once

#include "client/cli/framework/table.h"
#include "topod/v1/job.pb-c.h"

/* Whether an axis is worth showing: it has more than one member, and is not etp or edp beside an
 * ep of 1, where those say nothing new. */
bool cli_axis_matters(const Topod__V1__Job *job, size_t index);

/* The axes that matter: "dp=2 pp=2 tp=4", or "-". */
const char *cli_show_axes(cli_context *cli, const Topod__V1__Job *job);

/* `text`, or its start and "..." if it has more than `most` bytes. */
const char *cli_show_brief(cli_context *cli, const char *text, size_t most);

/* Adds lines for the job's ranks, layout, hosts and model. */
void cli_describe_job(cli_context *cli, cli_table *facts, const Topod__V1__Job *job);
