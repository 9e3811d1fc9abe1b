// The part of the SSH endpoint that runs inside a workspace. It runs like any command, so the rules hold for it and its
// accesses are recorded.
import { serveSftp } from './sftp.ts'
import { relayToSockets } from './socket-relay.ts'

function fail({ message }: Error): void {
  process.stderr.write(`pawl: ${message}\n`, () => process.exit(1))
}

process.stdout.on('error', fail)
const serve = process.argv[2] === 'sftp' ? serveSftp : relayToSockets
serve(process.stdin, process.stdout).catch(fail)
