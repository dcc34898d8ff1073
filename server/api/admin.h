/* The parts of AdminService that have files of their own. admin.c has the table. */
#pragma once

#include "server/calls/request.h"

/* listing.c */
void srv_list_jobs(srv_request *request);
void srv_list_revisions(srv_request *request);

/* backup.c and restore.c */
extern const srv_handler srv_backup_handler, srv_restore_handler;

/* The most bytes of a record in one BackupEntry. */
#define SRV_BACKUP_PIECE ((size_t)1 << 20)
