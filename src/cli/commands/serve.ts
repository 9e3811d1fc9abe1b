import { readFileSync } from 'node:fs'
import { type Command, InvalidArgumentError, Option } from 'commander'
import { decodeText } from '../../model/encoding.ts'
import { PawlError } from '../../model/errors.ts'
import { ENGINES, type EngineName } from '../../protocol/api.ts'
import { print, say } from '../output.ts'
import { ownDaemon, serveUntilInterrupted } from '../serving.ts'
import { repeated } from '../values.ts'

const USUAL_ADDRESS = '127.0.0.1:7411'

interface Options {
  listen?: string
  cert?: string
  key?: string
  engine?: EngineName
  allowHost?: string[]
  allowOrigin?: string[]
}

export function serve(program: Command): void {
  program
    .command('serve')
    .description("serve the API and E2B's protocol on TCP until interrupted")
    .option('--listen <host:port>', `port 0 takes any (default: ${USUAL_ADDRESS}, or any port if that is in use)`)
    .option('--cert <file>', 'serve HTTPS with this certificate, as any address but loopback must')
    .option('--key <file>', 'its private key')
    .addOption(
      new Option(
        '--engine <engine>',
        'for new workspaces with no project, such as E2B sandboxes; with vm, no other is allowed (default: native)',
      ).choices(ENGINES),
    )
    .option('--allow-host <name>', 'also answer requests for this name, as behind a proxy', repeated)
    .option('--allow-origin <origin>', 'let pages from there call it', (text, earlier?: string[]) =>
      repeated(origin(text), earlier),
    )
    .action(async (options: Options) => {
      const [cert, key] = [options.cert, options.key].map((file) => file && decodeText(read(file), file))
      const hosts = options.allowHost?.map((name) => name.toLowerCase())
      const { listen, engine, allowOrigin: origins } = options
      const request = { listen, usual: USUAL_ADDRESS, cert, key, hosts, origins, engine }
      await serveUntilInterrupted(ownDaemon(), request, (url) => {
        print(url)
        say('every request needs a token from `pawl token create`; Ctrl-C ends this')
      })
    })
}

function read(file: string): Buffer {
  try {
    return readFileSync(file)
  } catch (cause) {
    throw new PawlError('invalid', `cannot read ${file}: ${(cause as Error).message}`, { cause })
  }
}

function origin(text: string): string {
  if (URL.canParse(text) && /^https?:/.test(text)) return new URL(text).origin
  throw new InvalidArgumentError('It takes an origin such as https://app.example.com.')
}
