/* The limits of a job. docs/spec.md lists them; past one, the answer is a refusal that names it. */
#pragma once

#define TOPO_MAX_RANKS 1048576u /* and devices */
#define TOPO_MAX_MESH_AXES 16u  /* and as many flattened axes */
#define TOPO_MAX_DIMS 16u
#define TOPO_MAX_LAYERS 65536u
#define TOPO_MAX_EXPERTS 65536u
#define TOPO_MAX_BOXES 4096u      /* in a shard */
#define TOPO_MAX_TENSORS 4194304u /* with templates expanded */
#define TOPO_MAX_WARNINGS 100u
#define TOPO_MAX_LOCATION 16u /* levels */

/* In bytes. */
#define TOPO_MAX_NAME 1024u
#define TOPO_MAX_JOB_NAME 253u
#define TOPO_MAX_HOST_NAME 253u
#define TOPO_MAX_PIPELINE_LAYOUT 8192u /* unrolled */
#define TOPO_MAX_SPEC (3u << 20)
#define TOPO_MAX_REPLY (4u << 20)
#define TOPO_MAX_PAGE (1u << 20)
