// The ids of workspaces, tokens, triggers and questions.
import { isCustomer } from '../../model/names.ts'
import type { Catalog } from '../../store/index.ts'

/**
 * Returns an id that the table has never had, and that is higher than all that it has had. A running number would tell
 * a customer how many rows the others have added, so a customer's ids come from the clock.
 */
export function newId(
  catalog: Catalog,
  table: 'registrations' | 'tokens' | 'triggers' | 'questions',
  tenant: string,
): number {
  const last = catalog.get<{ seq: number }>('SELECT seq FROM sqlite_sequence WHERE name = ?', table)?.seq ?? 0
  return Math.max(last + 1, isCustomer(tenant) ? Date.now() : 0)
}
