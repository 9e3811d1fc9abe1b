export function median(numbers) {
  return numbers[numbers.length >> 1]
}
