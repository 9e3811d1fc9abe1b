// What people said to agents. It is kept beside the log and not in it: the chain has neither the text nor its hash,
// from which a short prompt could be guessed. So the log verifies without the prompts, and does not vouch for them.

import type { Catalog } from '../store/index.ts'

/** For a `prompt` step, its text as one word. For a session, its whole command, which may hold a prompt. */
export type Said = [step: number, words: string[]]

export class Prompts {
  private readonly catalog: Catalog
  private readonly workspace: number

  constructor(catalog: Catalog, workspace: number) {
    this.catalog = catalog
    this.workspace = workspace
  }

  of(step: number): string[] | undefined {
    const sql = 'SELECT words FROM prompts WHERE workspace = ? AND step = ? AND json_valid(words)'
    const row = this.catalog.get<{ words: string }>(sql, this.workspace, step)
    return row && (JSON.parse(row.words) as string[])
  }

  all(): Said[] {
    const sql = 'SELECT step, words FROM prompts WHERE workspace = ? AND json_valid(words) ORDER BY step'
    return this.catalog
      .all<{ step: number; words: string }>(sql, this.workspace)
      .map(({ step, words }) => [step, JSON.parse(words) as string[]])
  }

  /** Call inside the transaction that logs the steps. */
  add(said: Said[]): void {
    for (const [step, words] of said)
      this.catalog.run('INSERT OR REPLACE INTO prompts VALUES (?, ?, ?)', this.workspace, step, JSON.stringify(words))
  }

  /** Call inside a transaction. The text is overwritten in the catalog's file. */
  erase(): void {
    if (!this.catalog.get('SELECT 1 FROM prompts WHERE workspace = ?', this.workspace)) return
    this.catalog.overwriteDeletions()
    this.catalog.run('DELETE FROM prompts WHERE workspace = ?', this.workspace)
  }
}
