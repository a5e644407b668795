// How the explorer sits in the page: it can fill the window, and it holds on to the keyboard.

const ROOM = { width: 930, height: 640 }; // What the views are designed for: a laptop's notebook.

/**
 * Gives a function that turns full-window mode on or off. A popover is drawn above the whole
 * page, and yet stays where it is in the notebook. It is enlarged, to be read from the back row.
 */
export function fullWindow(root, signal) {
  const enlarge = () => {
    const zoom = Math.min(innerWidth / ROOM.width, innerHeight / ROOM.height);
    root.style.zoom = root.popover ? Math.max(zoom, 1) : "";
  };
  window.addEventListener("resize", enlarge, { signal });
  return (on = !root.popover) => {
    root.parentElement.style.minHeight = on ? `${root.offsetHeight}px` : "";
    root.popover = on ? "manual" : null;
    if (on) root.showPopover();
    enlarge();
    root.focus({ preventScroll: true });
    return on;
  };
}

/** When the control that has the focus is replaced or hidden, the explorer takes the focus. */
export function keepFocus(root, signal) {
  let held = null;
  const isGone = (el) => !el.isConnected || !el.checkVisibility();
  const recover = () => {
    if (held && isGone(held) && root.isConnected) root.focus({ preventScroll: true });
  };
  root.addEventListener("focusin", ({ target }) => (held = target));
  root.addEventListener("focusout", ({ target }) =>
    queueMicrotask(() => {
      if (held === target && !isGone(target)) held = null; // The user has gone elsewhere.
    }),
  );
  const observer = new MutationObserver(recover);
  observer.observe(root, { childList: true, subtree: true, attributeFilter: ["hidden"] });
  signal.addEventListener("abort", () => observer.disconnect());
}
