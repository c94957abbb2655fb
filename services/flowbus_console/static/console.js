const flowbus = {
  channel: new BroadcastChannel("flowbus"),
  remember(name, value) {
    document.cookie = `flowbus_${name}=${encodeURIComponent(value)}; path=/; max-age=31536000; samesite=lax`;
  },
};

flowbus.channel.onmessage = () => location.reload();

// A button clicks as Enter goes down, and Quasar would toggle its menu again as the key comes up.
document.addEventListener(
  "keyup",
  (event) => event.key === "Enter" && event.target.matches("button[aria-expanded]") && event.stopPropagation(),
  { capture: true },
);

// A tab that nobody is looking at asks the services for nothing.
document.addEventListener("visibilitychange", () => emitEvent("watched", !document.hidden));
