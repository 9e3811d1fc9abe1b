import { readFileSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { type Command, InvalidArgumentError } from 'commander'
import { Connection } from '../../client/connection.ts'
import { PawlError, toPawlError } from '../../model/errors.ts'
import { pawlHome } from '../../protocol/home.ts'
import { ownEnvironment } from '../invocation.ts'
import { print, say } from '../output.ts'
import { repeated } from '../values.ts'
import { leftUnclean } from './daemon.ts'

const USUAL_ADDRESS = '127.0.0.1:7411'
const RETRY_MS = 200

interface Options {
  listen?: string
  cert?: string
  key?: string
  allowHost?: string[]
  allowOrigin?: string[]
}

export function serve(program: Command): void {
  program
    .command('serve')
    .description('serve the API on TCP until interrupted')
    .option('--listen <host:port>', `port 0 takes any (default: ${USUAL_ADDRESS}, or any port if that is in use)`)
    .option('--cert <file>', 'serve HTTPS with this certificate, as any address but loopback must')
    .option('--key <file>', 'its private key')
    .option('--allow-host <name>', 'also answer requests for this name, as behind a proxy', repeated)
    .option('--allow-origin <origin>', 'let pages from there call it', (text, earlier?: string[]) =>
      repeated(origin(text), earlier),
    )
    .action(async (options: Options) => {
      // It is this host's daemon that is served, whatever PAWL_URL says.
      const daemon = new Connection('cli', process.env.PAWL_URL ? { home: pawlHome() } : {})
      const [cert, key] = [options.cert, options.key].map((file) => file && read(file))
      const hosts = options.allowHost?.map((name) => name.toLowerCase())
      const request = {
        listen: options.listen ?? USUAL_ADDRESS,
        cert,
        key,
        hosts,
        origins: options.allowOrigin,
        env: ownEnvironment(),
      }
      const interrupted = new AbortController()
      for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => interrupted.abort())
      let isAnnounced = false
      // After a crash of the daemon it serves on, at the same address. After `daemon stop` it ends.
      while (!interrupted.signal.aborted && (!isAnnounced || leftUnclean(daemon.home))) {
        try {
          for await (const { url } of daemon.lines<{ url: string }>('/serve', interrupted.signal, request)) {
            request.listen = request.listen.replace(/\d+$/, url.slice(url.lastIndexOf(':') + 1))
            if (!isAnnounced) print(url)
            if (!isAnnounced) say('every request needs a token from `pawl token create`; Ctrl-C ends this')
            isAnnounced = true
          }
        } catch (error) {
          const { code } = toPawlError(error)
          if (code === 'conflict' && !isAnnounced && !options.listen && request.listen === USUAL_ADDRESS)
            request.listen = '127.0.0.1:0'
          else if (isAnnounced && code === 'unavailable') await setTimeout(RETRY_MS)
          else throw error
        }
      }
    })
}

function read(file: string): string {
  try {
    return readFileSync(file, 'utf8')
  } catch (cause) {
    throw new PawlError('invalid', `cannot read ${file}: ${(cause as Error).message}`, { cause })
  }
}

function origin(text: string): string {
  if (URL.canParse(text) && /^https?:/.test(text)) return new URL(text).origin
  throw new InvalidArgumentError('It takes an origin such as https://app.example.com.')
}
