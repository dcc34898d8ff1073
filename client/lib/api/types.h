/* The tables that pair topod.h's structs with their messages. */
#pragma once

#include "client/lib/api/convert.h"

/* What callers fill in. */
extern const api_type api_query, api_change, api_job_spec, api_tensor_spec, api_backup_entry,
    api_host, api_worker_report;

/* Results. */
extern const api_type api_job, api_rank, api_groups, api_shards, api_tensor, api_devices,
    api_reshard, api_applied, api_jobs, api_revisions, api_restored, api_membership, api_job_state,
    api_status, api_runs, api_replaced, api_health, api_health_list;
