// What a cluster knows of its templates' files. Each version of a template is a home in S3 that never changes, and the
// homes of its workspaces share its blobs. Each method is one atomic decision.

export interface TemplateHomeStore {
  /** Adds a template's home before any of it is uploaded. It is kept until `letGo`, or until that worker has ended. */
  add(id: string, worker: string): Promise<void>
  /** Stores its head. Returns false if it has been taken for garbage. */
  publish(id: string, head: string): Promise<boolean>
  /** From now on it is kept only while a template names it or a home shares it. */
  letGo(id: string): Promise<void>
  /** Keeps a template's home for as long as `home` exists, and returns its head. Undefined if it is gone. */
  share(id: string, home: string): Promise<string | undefined>
  /** The head of a template's home that `home` shares, from which it can start while it is empty. */
  baseOf(home: string): Promise<string | undefined>
  /**
   * Takes the templates' homes that nothing keeps, and that nothing can refer to afterwards. The caller deletes their
   * blobs and then calls `forget`. Otherwise they are given out again after `holdMs`.
   */
  takeGarbage(holdMs: number): Promise<string[]>
  forget(id: string): Promise<void>
  /** Gives each template that is behind its branch one home to be rebuilt in, and makes that due to be woken. */
  startBuilds(): Promise<void>
  /** The id of the template that is to be rebuilt in this home. */
  buildIn(home: string): Promise<string | undefined>
  endBuild(home: string): Promise<void>
}
