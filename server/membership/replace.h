/* ReplaceHost, on the coordinator. */
#pragma once

#include "server/request.h"

void srv_replace_host(srv_request *request);
