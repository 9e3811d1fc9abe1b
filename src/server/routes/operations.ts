import { backUp } from '../../maintenance/index.ts'
import { route } from '../route.ts'

export const operationRoutes = [
  route({
    at: 'POST /backup',
    summary: "Copy the store to a directory on the daemon's host, or bring an earlier copy up to date",
    needs: 'host',
    handle: ({ registry, input, gone }) => backUp(registry, input.directory, gone),
  }),
  route({
    at: 'POST /daemon/restart',
    summary: 'Replace the daemon with another build of it. Commands go on',
    needs: 'owner',
    handle: ({ daemon, input, gone }) => daemon.restart(input, gone),
  }),
]
