"""The bundle business-tools. Its endpoints are mapped in the portal, not in its manifest."""

from dataclasses import replace
from itertools import count

from portal.demo.tool_server import SampleTool, ToolError, string_parameter, tool_server
from portal.demo.versions import Versions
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
    matches = [
        customer for customer in _CUSTOMERS if query in " ".join(customer.values()).casefold()
    ]
    return {"customers": matches}


def _order_status(arguments: JsonObject) -> JsonObject:
    order_id = arguments["orderId"]
    if order := _ORDERS.get(order_id.upper()):
        return {"orderId": order_id, **order}
    return {"orderId": order_id, "status": "not found", "knownOrders": list(_ORDERS)}


def _order_state(arguments: JsonObject) -> JsonObject:
    """Version 2 renames a member, which no schema shows and only a test notices."""
    order = _order_status(arguments)
    return {"state" if name == "status" else name: value for name, value in order.items()}


def _create_ticket(arguments: JsonObject) -> JsonObject:
    customer_id = arguments.get("customerId")
    if customer_id and all(customer["customerId"] != customer_id for customer in _CUSTOMERS):
        raise ToolError(f"There is no customer {customer_id}.")
    return {"priority": "normal", **arguments, "ticketId": f"T-{next(_ticket_numbers)}"}


def server(api_key: str) -> Versions:
    search, order, ticket = _tools()
    changed = replace(order, description="Look up the state of an order.", run=_order_state)
    versions = {"1": [search, order, ticket], "2": [search, changed, ticket]}
    return Versions(
        {
            name: tool_server("business-tools", tools, api_key, lists_endpoints=False)
            for name, tools in versions.items()
        }
    )


def _tools() -> list[SampleTool]:
    return [
        SampleTool(
            name="business.customer_search",
            title="Customer search",
            description="Find customers by name, city, tier or ID.",
            path=ENDPOINTS["business.customer_search"],
            parameters={
                "query": string_parameter("Part of a name, city, tier or ID, such as Seoul.")
            },
            required=["query"],
            run=_search_customers,
            examples=["find our gold customers"],
        ),
        SampleTool(
            name="business.order_status",
            title="Order status",
            description="Look up the delivery status of an order.",
            path=ENDPOINTS["business.order_status"],
            parameters={"orderId": string_parameter("The order's ID.", examples=list(_ORDERS))},
            required=["orderId"],
            run=_order_status,
            examples=["where is order O-1001"],
        ),
        SampleTool(
            name="business.ticket_create",
            title="Create a ticket",
            description="Open a support ticket.",
            path=ENDPOINTS["business.ticket_create"],
            parameters={
                "title": string_parameter("One line that says what is wrong.", minLength=1),
                "description": string_parameter("The details."),
                "customerId": string_parameter("The customer concerned, such as C-100."),
                "priority": string_parameter(
                    "How urgent it is.", enum=["low", "normal", "high"], default="normal"
                ),
            },
            required=["title"],
            run=_create_ticket,
            examples=["report a damaged delivery"],
            is_read_only=False,
        ),
    ]
