/* SPDX-License-Identifier: MIT */
/* These functions give a URL to its service. */
#ifndef PS_SOURCE_HTTP_OPEN_H
#define PS_SOURCE_HTTP_OPEN_H

#include "source/http/wire/resource.h"
#include "source/url.h"

/* For the hub, this may have to ask which commit a revision has. */
int ps_url_resource(const char *url, struct ps_resource **out);

/* Opens a URL as a file, for no more than its description. */
int ps_url_describe_file(const char *url, struct pinstage_url_info *info);

#endif
