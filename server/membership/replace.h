/* ReplaceHost, on the coordinator. */
#pragma once

#include "server/calls/request.h"

void srv_replace_host(srv_request *request);
