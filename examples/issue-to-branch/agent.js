// Stands for a model with tools. It understands only requests such as `Replace "Helo" with "Hello"`.

export async function work(workspace, request) {
  const [, from, to] = /^Replace "(.+)" with "(.*)"/.exec(request) ?? []
  if (from === undefined) return
  // The text comes from a user, so it goes into an argument and not into a shell line.
  const { stdout } = await workspace.exec(['git', 'grep', '--untracked', '-lzIF', '-e', from])
  const files = []
  for (const path of stdout.split('\0').filter(Boolean))
    files.push({ path, content: (await workspace.files.read(path)).split(from).join(to) })
  await workspace.files.writeMany(files)
}
