"""Tools with distinct meanings, for tests of search."""

TOOLS = {
    "get_forecast": "Tomorrow's weather for a city.",
    "send_email": "Deliver a message to a mailbox.",
    "list_invoices": "Show unpaid bills of a customer.",
    "restart_container": "Reboot a Docker service.",
    "translate": "Turn text into another language.",
    "zq": "Run procedure seven.",
}
