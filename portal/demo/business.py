"""The bundle business-tools. Its endpoints are mapped in the portal, not in its manifest."""

from itertools import count

from starlette.applications import Starlette

from portal.demo.tool_server import SampleTool, ToolError, text, tool_server
from registry.lib.jsontext import JsonObject

ENDPOINTS = {
    "business.customer_search": "/internal/tools/customer-search",
    "business.order_status": "/internal/tools/order-status",
    "business.ticket_create": "/internal/tools/ticket-create",
}

_CUSTOMERS = [
    {"customerId": "C-100", "name": "Sample Freight", "city": "Busan", "tier": "gold"},
    {"customerId": "C-101", "name": "Sample Bakery", "city": "Seoul", "tier": "standard"},
    {"customerId": "C-102", "name": "Sample Robotics", "city": "Rotterdam", "tier": "gold"},
]
_ORDERS = {
    "O-1001": {"customerId": "C-100", "status": "shipped", "items": 12},
    "O-1002": {"customerId": "C-101", "status": "packing", "items": 3},
    "O-1003": {"customerId": "C-102", "status": "delivered", "items": 1},
}
_ticket_numbers = count(1)


def _search_customers(arguments: JsonObject) -> JsonObject:
    query = arguments["query"].casefold()
    return {"customers": [c for c in _CUSTOMERS if query in " ".join(c.values()).casefold()]}


def _order_status(arguments: JsonObject) -> JsonObject:
    order_id = arguments["orderId"]
    if order := _ORDERS.get(order_id.upper()):
        return {"orderId": order_id, **order}
    return {"orderId": order_id, "status": "not found", "knownOrders": list(_ORDERS)}


def _create_ticket(arguments: JsonObject) -> JsonObject:
    customer_id = arguments.get("customerId")
    if customer_id and all(customer["customerId"] != customer_id for customer in _CUSTOMERS):
        raise ToolError(f"There is no customer {customer_id}.")
    return {"priority": "normal", **arguments, "ticketId": f"T-{next(_ticket_numbers)}"}


def server(api_key: str) -> Starlette:
    search, status, ticket = ENDPOINTS
    tools = [
        SampleTool(
            search,
            "Customer search",
            "Find customers by name, city, tier or ID.",
            ENDPOINTS[search],
            {"query": text("Part of a name, city, tier or ID, such as Seoul.")},
            ["query"],
            _search_customers,
            ["find our gold customers"],
        ),
        SampleTool(
            status,
            "Order status",
            "Look up the delivery status of an order.",
            ENDPOINTS[status],
            {"orderId": text("The order's ID.", examples=list(_ORDERS))},
            ["orderId"],
            _order_status,
            ["where is order O-1001"],
        ),
        SampleTool(
            ticket,
            "Create a ticket",
            "Open a support ticket.",
            ENDPOINTS[ticket],
            {
                "title": text("One line that says what is wrong.", minLength=1),
                "description": text("The details."),
                "customerId": text("The customer concerned, such as C-100."),
                "priority": text(
                    "How urgent it is.", enum=["low", "normal", "high"], default="normal"
                ),
            },
            ["title"],
            _create_ticket,
            ["report a damaged delivery"],
            is_read_only=False,
        ),
    ]
    return tool_server("business-tools", tools, api_key, lists_endpoints=False)
