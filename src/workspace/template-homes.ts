// Where templates' files are. On one machine they are in the store. In a cluster, each template has a home in S3.
import type { ControlPlane, TemplateRow } from '../control/index.ts'

export type TemplateRoots = Pick<TemplateRow, 'trees' | 'settings'>

export interface TemplateHomes {
  /** The template that this store started from, if any. */
  readonly base: TemplateRoots | undefined
  /** Uploads a template's files from this store. Their new home stays only if `publish` names it in a template. */
  upload<T>(template: TemplateRoots, publish: (home: string) => Promise<T>): Promise<T>
  /** Brings a template's files into this store, under the caller's pin. Returns false if they are gone. */
  load(template: TemplateRow): Promise<boolean>
}

/** The templates whose files this store must keep. */
export async function templatesInStore({
  control,
  templateHomes,
}: {
  control: ControlPlane
  templateHomes: TemplateHomes | undefined
}): Promise<TemplateRoots[]> {
  if (!templateHomes) return control.templates.list()
  return templateHomes.base ? [templateHomes.base] : []
}
