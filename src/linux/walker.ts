// A thread that deletes or measures a large directory.
import { serveThread } from '../model/threads.ts'
import { walks } from './directories.ts'

serveThread(walks)
