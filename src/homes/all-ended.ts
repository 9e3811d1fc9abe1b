/** Like `Promise.all`, but fails only once all the work has ended, so that none of it runs beside a retry. */
export async function allEnded<Work extends readonly unknown[] | []>(
  work: Work,
): Promise<{ -readonly [at in keyof Work]: Awaited<Work[at]> }> {
  await Promise.allSettled(work)
  return Promise.all(work)
}
