/* SPDX-License-Identifier: MIT */
/* What the server of a URL offers. */
#ifndef DOCTOR_URL_H
#define DOCTOR_URL_H

#include "doctor/facts.h"

/* The URL loses its secrets, in place, and is then the facts' name. */
struct path_facts examine_url(char *url);

#endif
