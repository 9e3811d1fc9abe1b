// Exporting a workspace to a file or to S3, and importing it again.
export { chatsIn, closureOf } from './closure.ts'
export { type Exporting, exportToFile, exportToS3 } from './export.ts'
export { type Importing, importFromFile, importFromS3 } from './import.ts'
