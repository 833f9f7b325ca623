// Waiting and repeating. Nothing wakes while the tab is hidden.

/** Rejects once `signal` is aborted. */
export async function pause(seconds, signal) {
  await until(signal, (done) => setTimeout(done, seconds * 1000));
  while (document.hidden) {
    await until(signal, (done) =>
      document.addEventListener("visibilitychange", done, { once: true }),
    );
  }
}

export async function every(seconds, signal, work) {
  for (;;) {
    await work();
    await pause(seconds, signal);
  }
}

function until(signal, start) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = () => reject(signal.reason);
    signal.addEventListener("abort", abort, { once: true });
    start(() => {
      signal.removeEventListener("abort", abort);
      resolve();
    });
  });
}
