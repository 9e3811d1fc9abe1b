export const EXIT = { failed: 1, usage: 2, couldNotRun: 125 }

/**
 * Exits with the status that `work` returns, for a verb that passes on a command's status. If `work` throws, the status
 * says that pawl could not run the command.
 */
export async function exitWith(work: () => Promise<number>): Promise<void> {
  process.exitCode = EXIT.couldNotRun
  process.exitCode = await work()
}
