#pragma once

#include "server/membership/types.h"
#include "topology/assign.h"
