// Calls the daemon's API from a process that runs inside a workspace.

import { existsSync, readFileSync } from 'node:fs'
import { type IncomingMessage, request } from 'node:http'
import { type ErrorJson, errorFromJson, PawlError } from '../model/errors.ts'
import { type About, INSIDE } from '../protocol/home.ts'
import { type Input, type InWorkspace, type JsonCall, type Output, toWire } from '../protocol/requests.ts'

type Taking = 'POST /workspaces/:workspace/ledger/take'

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

  /** @internal Like each member that names an endpoint, its type would publish zod's. */
  readonly get: JsonCall<InWorkspace<'GET'>> = async (path, ...[input]) => readJson(await this.send('GET', path, input))

  /** @internal */
  readonly post: JsonCall<InWorkspace<'POST'>> = async (path, ...[input]) =>
    readJson(await this.send('POST', path, input))

  /**
   * Asks to run a side effect, and keeps the connection open until `leave` is called. The open connection tells the
   * daemon that this process is still alive.
   * @internal
   */
  async takeTurn(input: Input<Taking>): Promise<{ answer: Output<Taking>; leave(): void }> {
    const response = await this.send('POST', 'ledger/take', input)
    let text = ''
    return new Promise((answered, failed) => {
      response.setEncoding('utf8').on('data', (more: string) => {
        text += more
        if (text.endsWith('\n')) answered({ answer: JSON.parse(text), leave: () => response.destroy() })
      })
      response.on('error', () => undefined).on('close', () => failed(unreachable()))
    })
  }

  private async send(method: string, rest: string, input: unknown): Promise<IncomingMessage> {
    const { path, body } = toWire(`${method} /v1/workspaces/${this.workspace}/${rest}`, input)
    const options = {
      socketPath: INSIDE.api,
      agent: false,
      method,
      path,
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
