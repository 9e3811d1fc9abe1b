import { expect, test } from 'vitest'
import { PATIENCE, survive } from '../support/crashes/run.ts'

test(
  'when QEMU or its daemon is killed in mid-verb, nothing that was acknowledged is lost and nothing is left',
  PATIENCE,
  async () => {
    expect(Object.keys((await survive('vm', 6)).faults)).toEqual(['qemu', 'daemon', 'disk', 'cli'])
  },
)
