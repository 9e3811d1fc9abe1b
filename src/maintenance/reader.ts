// A thread with a read-only view of the store. `withReader` starts it for one job.
import { workerData } from 'node:worker_threads'
import { progressReporter, serveThread } from '../model/threads.ts'
import { BackupCopier, FileChecker, type ReaderClass, type ReaderData, Store } from '../store/index.ts'
import { Marker } from './gc/marker.ts'
import { Verifier } from './repair/verifier.ts'
import { Measurer } from './sizes/measurer.ts'

const READERS: ReaderClass<object>[] = [BackupCopier, FileChecker, Marker, Verifier, Measurer]

const { job, home, key } = workerData as ReaderData
const Reader = READERS.find((each) => each.job === job)
if (!Reader) throw new Error(`no reader does the job ${job}`)
const store = new Store(home, key)
serveThread(new Reader(store, progressReporter()), () => store.close())
