// Tells every process of a cluster when another has changed what it must act on at once.
import type { Database } from './database.ts'

/**
 * Each is only a hint to read again, and is also called after PostgreSQL was away. None may throw. Secrets need none,
 * because they are read at each use.
 */
export interface ChangeListeners {
  /** A token may have been revoked. */
  tokens?(): void
  /** This tenant's limits may have changed, or with no name any tenant's. */
  limits?(tenant: string | undefined): void
  /** This tenant may have been closed, or with no name any tenant. */
  closings?(tenant: string | undefined): void
}

/** Calls the listeners until the database is closed. */
export async function watchChanges(database: Database, listeners: ChangeListeners): Promise<void> {
  for (const channel of ['tokens', 'limits', 'closings'] as const) {
    const listener = listeners[channel]
    if (listener) await database.listen(channel, (tenant) => listener(tenant || undefined))
  }
}
