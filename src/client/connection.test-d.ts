// Requests that the compiler must refuse. `tsc` checks this file, and nothing runs it.
import type { Connection } from './connection.ts'
import type { Link } from './link.ts'

export async function wrongRequests(connection: Connection, link: Link, name: string): Promise<void> {
  const renamed: { force?: boolean; dry?: boolean } = {}
  // @ts-expect-error An unknown field, in a variable.
  await link.post('apply', renamed)
  // @ts-expect-error An unknown field, in a spread.
  await link.post('apply', { ...renamed, paths: [] })
  // @ts-expect-error An unknown field in a query.
  await link.get('files', { path: '.', levels: 2 })
  // @ts-expect-error A field for an endpoint that takes none.
  await link.post('pause', { force: true })
  // @ts-expect-error A field of the wrong type.
  await link.post('undo', { step: 1 })
  // @ts-expect-error A required field is missing.
  await link.post('checkpoints')
  // @ts-expect-error An unknown path.
  await link.get(`steps/${name}/await`)
  // @ts-expect-error A path that the compiler cannot read.
  await connection.json(name)
  // @ts-expect-error The wrong method.
  await connection.json('GET /gc')
  // @ts-expect-error The answer is a stream of lines.
  await connection.json('GET /questions/watch')
  // @ts-expect-error The answer has no such field.
  void (await connection.json('GET /daemon')).uptime
}
