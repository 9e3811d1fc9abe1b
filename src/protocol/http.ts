// The daemon's own outgoing HTTP requests. These types are shared by the layer that makes a request and the layer that
// has network access.

export interface Outgoing {
  method: string
  headers: Record<string, string>
  body?: Buffer | undefined
  signal?: AbortSignal | undefined
  /** The request fails after this long without a byte. */
  idleMs: number
  /** The request fails if the response is larger than this. */
  mostBytes: number
  tls?: { ca?: Buffer | undefined; cert?: Buffer | undefined; key?: Buffer | undefined } | undefined
}

export interface Answer {
  status: number
  headers: Record<string, string | string[] | undefined>
  body: Buffer
}

export type Send = (url: URL, request: Outgoing) => Promise<Answer>
