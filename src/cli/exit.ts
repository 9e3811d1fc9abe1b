export const EXIT = { failed: 1, usage: 2, couldNotRun: 125 }

/** For a verb that passes a command's status on. If `work` throws, the status says that pawl could not run it. */
export async function exitWith(work: () => Promise<number>): Promise<void> {
  process.exitCode = EXIT.couldNotRun
  process.exitCode = await work()
}
