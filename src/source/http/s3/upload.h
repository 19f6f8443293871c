/* SPDX-License-Identifier: MIT */
/*
 * An upload writes an object in order. Each part is collected in memory, so that it can be sent
 * again, and the parts move on the thread of whichever write or commit is waiting. An object of one
 * part is a single PUT. Either way it appears only at the commit.
 */
#ifndef PS_SOURCE_HTTP_S3_UPLOAD_H
#define PS_SOURCE_HTTP_S3_UPLOAD_H

#include "source/http/file.h"
#include "source/output.h"

extern const struct ps_output_ops ps_upload_ops;

int ps_upload_new(struct ps_http_file *file);

/* Aborts an upload that has not been committed. */
void ps_upload_free(struct ps_upload *upload);

/* Gives 0 once the request's bytes are taken, PS_STREAM_WAITS, PS_STREAM_MOVES, or an error. */
int ps_upload_write(struct ps_request *request);

#endif
