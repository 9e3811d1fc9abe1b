// The limits on sizes and counts that pawl enforces.
import { PawlError } from './errors.ts'
import { type Hint, type Prose, prose } from './hints.ts'
import { GiB, KiB, MiB } from './units.ts'

export const JSON_BODY_BYTES = 8 * MiB
export const WEBHOOK_BODY_BYTES = 25 * MiB
export const FILE_BYTES = 16 * GiB
/** The largest file that a checkpoint stores. Holes count, because each takes entries in the file's list of chunks. */
export const STORED_FILE_BYTES = 1024 * GiB
export const TUNNELS = 10_000
/** How many sessions one SSH connection can have open. */
export const SSH_SESSIONS = 256
export const NOTE_BYTES = 1 * MiB
/** The most levels in a path, in the file API and in a checkpoint. A checkpoint counts from its overlay's root. */
export const PATH_DEPTH = 256
export const NAME_BYTES = 255
export const PATH_BYTES = 4095
export const TERMINALS = 128
export const FORKS_AT_ONCE = 256
export const WORKSPACES_IN_PROJECT = 10_000
export const TOKEN_DEPTH = 16
export const POLICY_BYTES = 256 * KiB
export const SECRET_BYTES = 65_536
export const SECRET_HOSTS = 100
export const TENANT_SECRETS = 1000
/** The defaults of `pawl serve --disk` and `--requests`, which counts for each second. */
export const TOKEN_DISK_BYTES = 20 * GiB
export const TOKEN_REQUESTS = 200
/** The defaults for a tenant. */
export const TENANT_WORKSPACES = 30
export const TENANT_AWAKE = 20
export const TENANT_PROCESSES = 4096
/** The part of the machine's cores and memory that a tenant gets by default. */
export const TENANT_SHARE = 0.5
/** A token may make this many seconds' worth of requests at once. */
export const BURST_SECONDS = 10
/** How many of a token's requests may be open or waiting. */
export const OPEN_REQUESTS = 2000
export const TRIGGERS = 100
export const TRIGGERED_AT_ONCE = 16
/** How much of a command's latest output is held for clients that reconnect. */
export const BACKLOG_BYTES = 4 * MiB
export const QUERY_ROWS = 1_000_000
export const QUERY_BYTES = 128 * MiB
export const QUERY_SECONDS = 60
export const SCROLLBACK_LINES = 2000
export const LEAST_CPUS = 0.01
export const MOST_CPUS = 4096
export const LEAST_PROCESSES = 8
/** The highest value that the kernel takes for `pids.max`. */
export const MOST_PROCESSES = 4 * MiB
export const LEAST_MEMORY = 16 * MiB
export const LEAST_GUEST_MEMORY = 384 * MiB
export const GUEST_CPUS = 64
/** The largest closed file that pawl copies into a VM when the user allows a single read of it. */
export const LENT_BYTES = 32 * MiB

export function beyondLimit(message: string, hint?: Hint): PawlError {
  return new PawlError('limit', message, { hint })
}

/** The error for going over a tenant's limit. `limit` is its amount, as in `2 workspaces`, and `remedy` makes room. */
export function overLimit(limit: string, outcome: string, remedy: Prose): PawlError {
  return beyondLimit(
    `that would go over the tenant's limit of ${limit}. ${outcome}`,
    prose`${remedy}, or ask the operator to raise the limit`,
  )
}

/** Up to this much of a file on stdin is copied for the command. More goes through a pipe. */
export const COPIED_INPUT_BYTES = 1 * MiB
/** The largest file in `.agent/` that pawl reads, such as the list of tasks. */
export const AGENT_FILE_BYTES = 16 * MiB
