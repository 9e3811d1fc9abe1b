// The table `previews`. Its rows leave with their workspace, and come back with it.
import type { Catalog } from '../../store/index.ts'

export interface PreviewRow {
  host: string
  workspace: number
  body: string
}

export class PreviewTable {
  private readonly catalog: Catalog

  constructor(catalog: Catalog) {
    this.catalog = catalog
  }

  all(): PreviewRow[] {
    return this.select('')
  }

  of(workspace: number): PreviewRow[] {
    return this.select('WHERE workspace = ?', workspace)
  }

  at(host: string): PreviewRow | undefined {
    return this.select('WHERE host = ?', host)[0]
  }

  insert({ host, workspace, body }: PreviewRow): void {
    this.catalog.transaction(() => this.catalog.run('INSERT INTO previews VALUES (?, ?, ?)', host, workspace, body))
  }

  delete(previews: { host: string }[]): void {
    this.catalog.transaction(() => {
      for (const { host } of previews) this.catalog.run('DELETE FROM previews WHERE host = ?', host)
    })
  }

  private select(where: string, ...values: (string | number)[]): PreviewRow[] {
    return this.catalog.all(`SELECT * FROM previews ${where} ORDER BY rowid`, ...values)
  }
}
