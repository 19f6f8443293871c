/* SPDX-License-Identifier: MIT */
/*
 * A client runs exchanges side by side, on connections that it keeps. It has no thread, and one
 * thread uses it at a time. The process keeps idle clients, so connections outlive their users.
 */
#ifndef PS_SOURCE_HTTP_WIRE_CLIENT_H
#define PS_SOURCE_HTTP_WIRE_CLIENT_H

#include "source/http/wire/exchange.h"

#include <poll.h>

struct ps_client;

int ps_client_borrow(struct ps_client **out);

/* The client may be NULL. It must have no exchange left. */
void ps_client_return(struct ps_client *client);

/* Sets how many exchanges run at once. Further ones wait, in order. */
void ps_client_limit(struct ps_client *client, unsigned int connections);

void ps_client_start(struct ps_client *client, struct ps_exchange *exchange);

/* Takes an exchange back, in whatever state it is. One that the client does not have is left. */
void ps_client_cancel(struct ps_client *client, struct ps_exchange *exchange);

/* Does what can be done without waiting. Returns whether any socket was ready. */
bool ps_client_run(struct ps_client *client);

/* Returns an exchange that is over, with its error set, or NULL. */
struct ps_exchange *ps_client_reap(struct ps_client *client);

/* Returns the descriptor to poll until the next run, and may bring the deadline forward. */
struct pollfd ps_client_watch(const struct ps_client *client, uint64_t *deadline);

/* Polls a descriptor for a call that has no timeout. Gives -EINTR if the call is to give up. */
int ps_wait_for_server(struct pollfd fd, uint64_t deadline, const char *name);

/* Runs exchanges on this thread until all have succeeded, or one has failed. */
int ps_client_complete(struct ps_exchange *const *exchanges, unsigned int count);

static inline int ps_exchange_complete(struct ps_exchange *exchange)
{
	return ps_client_complete(&exchange, 1);
}

#endif
