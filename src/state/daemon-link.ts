// Calls the daemon's API from a process that runs inside a workspace.
import { existsSync, readFileSync } from 'node:fs'
import { type IncomingMessage, request } from 'node:http'
import { type ErrorJson, errorFromJson, PawlError } from '../model/errors.ts'
import { type About, INSIDE } from '../protocol/home.ts'

export class DaemonLink {
  /** The project's directory, as seen from inside the workspace. */
  readonly directory: string
  private readonly workspace: number

  private constructor({ id, directory }: About) {
    this.workspace = id
    this.directory = directory
  }

  static find(): DaemonLink | undefined {
    if (process.platform !== 'linux' || !existsSync(INSIDE.about)) return undefined
    return new DaemonLink(JSON.parse(readFileSync(INSIDE.about, 'utf8')) as About)
  }

  /** Calls one of this workspace's routes: a POST if there is a body, and otherwise a GET. */
  async call<T>(path: string, body?: object): Promise<T> {
    return readJson(await this.send(path, body))
  }

  /**
   * Returns the first line of a streaming response, and keeps the connection open until `leave` is called. The open
   * connection tells the daemon that this process is still alive.
   */
  async stay<T>(path: string, body: object): Promise<{ answer: T; leave(): void }> {
    const response = await this.send(path, body)
    let text = ''
    return new Promise((answered, failed) => {
      response.setEncoding('utf8').on('data', (more: string) => {
        text += more
        if (text.endsWith('\n')) answered({ answer: JSON.parse(text) as T, leave: () => response.destroy() })
      })
      response.on('error', () => undefined).on('close', () => failed(unreachable()))
    })
  }

  private async send(path: string, body: object | undefined): Promise<IncomingMessage> {
    const options = {
      socketPath: INSIDE.api,
      agent: false,
      method: body ? 'POST' : 'GET',
      path: `/v1/workspaces/${this.workspace}/${path}`,
      headers: { 'pawl-client': 'sdk' },
    }
    const response = await new Promise<IncomingMessage>((answered, failed) =>
      request(options, answered)
        .on('error', (cause) => failed(unreachable(cause)))
        .end(body && JSON.stringify(body)),
    )
    if ((response.statusCode ?? 500) >= 300) throw errorFromJson((await readJson<{ error: ErrorJson }>(response)).error)
    return response
  }
}

async function readJson<T>(response: IncomingMessage): Promise<T> {
  const chunks = await response.toArray().catch((cause) => Promise.reject(unreachable(cause)))
  return JSON.parse(Buffer.concat(chunks).toString()) as T
}

function unreachable(cause?: unknown): PawlError {
  return new PawlError('unavailable', "cannot reach pawl's daemon, which holds this workspace's claims and ledger", {
    hint: 'any pawl command outside the workspace starts it again',
    cause,
  })
}
