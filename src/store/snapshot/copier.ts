// A thread that copies batches of files.
import { parentPort } from 'node:worker_threads'
import { errorToJson } from '../../model/errors.ts'
import { type CopyBatch, copyBatch } from './copy.ts'

parentPort?.on('message', (batch: CopyBatch) => {
  try {
    parentPort?.postMessage({ copied: copyBatch(batch) })
  } catch (error) {
    parentPort?.postMessage({ error: errorToJson(error) })
  }
})
