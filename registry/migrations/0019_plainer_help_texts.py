from typing import Any

import django.core.validators
import django.db.models.deletion
from django.db import migrations, models


class AlterTexts(migrations.SeparateDatabaseAndState):
    """Changes of help texts and labels, which touch no table."""

    def state_forwards(self, app_label: str, state: Any) -> None:
        # Django would rebuild its cached models after each field, which takes seconds in all.
        vars(state).pop("apps", None)
        super().state_forwards(app_label, state)


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0018_self_service"),
    ]

    operations = [
        AlterTexts(
            state_operations=[
                migrations.AlterField(
                    model_name="appkey",
                    name="rate_limit_per_minute",
                    field=models.PositiveIntegerField(
                        blank=True,
                        help_text="The most requests that the key may make in a minute. Leave it empty for no limit.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000000000),
                        ],
                    ),
                ),
                migrations.AlterField(
                    model_name="appkey",
                    name="team",
                    field=models.ForeignKey(
                        blank=True,
                        help_text="A team's key can never do more than the team may, whatever its scopes say. The team sees its calls.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="keys",
                        to="registry.team",
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="api_key_as_declared",
                    field=models.BooleanField(
                        default=True,
                        help_text="The key goes into the header, query parameter or cookie that the OpenAPI document's security scheme names. If you fill in the API key header, that is used instead.",
                        verbose_name="send the API key as the document declares",
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="api_key_header",
                    field=models.CharField(
                        blank=True,
                        help_text="The header that carries the API key. If you leave this empty, a manifest's server gets the key in X-Tool-Server-API-Key, and any other as a Bearer token in Authorization.",
                        max_length=100,
                        verbose_name="API key header",
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="bundle_id",
                    field=models.CharField(
                        help_text="A short name that cannot be changed later. Agents see it in front of each tool's name, as in shop__find_order. If the server has a manifest, use the ID that it states.",
                        max_length=64,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Za-z][A-Za-z0-9_-]{0,63}\\Z",
                                "Start with a letter, go on with letters, digits, - and _, and use at most 64 of them.",
                            )
                        ],
                        verbose_name="bundle ID",
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="contact",
                    field=models.CharField(
                        blank=True,
                        default="",
                        help_text="Whom to ask about this bundle, such as a person or a chat channel.",
                        max_length=300,
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="discoverable",
                    field=models.BooleanField(
                        default=False,
                        help_text="Everyone who is signed in can find it in the catalog, the page on which people look for tools, and can ask for access. They see its description, and its tools' names and descriptions.",
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="enabled",
                    field=models.BooleanField(
                        default=True,
                        help_text="While a bundle is disabled, agents can neither see nor call its tools.",
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="era",
                    field=models.CharField(
                        choices=[
                            ("auto", "The same as the caller, if the server supports it"),
                            ("legacy", "Legacy (up to 2025-11-25)"),
                            ("modern", "Modern (2026-07-28)"),
                        ],
                        default="auto",
                        help_text="Which generation of MCP the portal speaks to this server. Legacy MCP has a handshake and sessions, and modern MCP has neither.",
                        max_length=20,
                        verbose_name="protocol era",
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="identity",
                    field=models.CharField(
                        choices=[
                            ("none", "Not sent"),
                            ("jwt", "Sent as a signed token, with the name and teams"),
                        ],
                        default="none",
                        help_text="Tells the server who is calling. The token comes with each call: in the header X-Toolwharf-Identity, or for a command in the request's _meta.",
                        max_length=20,
                        verbose_name="caller's identity",
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="isolation",
                    field=models.CharField(
                        choices=[
                            ("caller", "A session or process for each caller"),
                            ("shared", "One session or process for all callers"),
                        ],
                        default="caller",
                        help_text="A caller is a user, a key or a signed-in client. Let callers share a session or a process only if the server remembers nothing private between calls.",
                        max_length=20,
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="kind",
                    field=models.CharField(
                        choices=[
                            ("manifest", "HTTP tool server with a manifest"),
                            ("mcp", "MCP server"),
                            ("openapi", "HTTP API with an OpenAPI document"),
                            ("custom", "Custom: defined here"),
                        ],
                        default="manifest",
                        help_text="Where the tools come from. A manifest is a JSON document in which a plain HTTP server lists its tools.",
                        max_length=20,
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="max_concurrency",
                    field=models.PositiveIntegerField(
                        blank=True,
                        help_text="The most calls that each portal process sends to this server at once. Further calls wait their turn. Leave it empty for no limit.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100000),
                        ],
                        verbose_name="concurrency limit",
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="publish",
                    field=models.CharField(
                        choices=[
                            ("auto", "At once"),
                            ("review", "After review"),
                            ("tested", "If nothing breaks and its suites pass, else after review"),
                        ],
                        default="auto",
                        help_text="When agents get a change that a sync finds in the server's tools. Until then the change is held, and they see the earlier tools. Suites are the bundle's tests in the Test Bench.",
                        max_length=20,
                        verbose_name="publish a change",
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="record_bodies",
                    field=models.BooleanField(
                        default=True,
                        help_text="The portal keeps a record of each call. With this on, the record also has the arguments and the result, up to a size limit and with known secrets removed.",
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="sync_interval_seconds",
                    field=models.PositiveIntegerField(
                        blank=True,
                        default=300,
                        help_text="A sync reads which tools the server offers now. With 0 or an empty field, the bundle has no scheduled syncs.",
                        null=True,
                        validators=[django.core.validators.MaxValueValidator(31536000)],
                        verbose_name="sync every (seconds)",
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="team",
                    field=models.ForeignKey(
                        blank=True,
                        help_text="The team's members can use the bundle, and its maintainers edit it and review its changes. With no team, only admins do that.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="own_bundles",
                        to="registry.team",
                        verbose_name="owning team",
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="timeout_seconds",
                    field=models.FloatField(
                        blank=True,
                        help_text="How long the server may take to answer. Leave it empty to use the call time-out in Portal settings.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0.1),
                            django.core.validators.MaxValueValidator(600),
                        ],
                        verbose_name="time-out (seconds)",
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="tool_name_prefix",
                    field=models.CharField(
                        blank=True,
                        help_text="Agents see this in front of each tool's name, in place of the bundle ID. If the server has a manifest, every tool's name in it must start with this prefix.",
                        max_length=64,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Za-z][A-Za-z0-9_.:/-]*\\Z",
                                "Start with a letter. After that, use only letters, digits and . _ - : /",
                            )
                        ],
                    ),
                ),
                migrations.AlterField(
                    model_name="bundle",
                    name="transport",
                    field=models.CharField(
                        choices=[
                            ("auto", "Detect"),
                            ("streamable-http", "Streamable HTTP"),
                            ("sse", "Legacy HTTP+SSE"),
                            ("stdio", "stdio"),
                        ],
                        default="auto",
                        help_text="How the portal talks to the server. Detect runs the command if you give one, and otherwise tries both HTTP transports at the URL.",
                        max_length=20,
                    ),
                ),
                migrations.AlterField(
                    model_name="portalsettings",
                    name="access_contact",
                    field=models.CharField(
                        blank=True,
                        help_text="This is shown to a user who is in no team. If you leave it empty, they see a list of the admins.",
                        max_length=300,
                        verbose_name="whom to ask for access",
                    ),
                ),
                migrations.AlterField(
                    model_name="portalsettings",
                    name="call_timeout_seconds",
                    field=models.FloatField(
                        default=30,
                        help_text="How long a tool's server may take to answer. A bundle can set its own time-out.",
                        validators=[
                            django.core.validators.MinValueValidator(0.1),
                            django.core.validators.MaxValueValidator(600),
                        ],
                        verbose_name="call time-out (seconds)",
                    ),
                ),
                migrations.AlterField(
                    model_name="portalsettings",
                    name="learning",
                    field=models.BooleanField(
                        default=True,
                        help_text="When an agent searches and then calls a tool successfully, similar searches rank that tool higher. Each route has its own switch for this.",
                        verbose_name="search learns at /mcp",
                    ),
                ),
                migrations.AlterField(
                    model_name="portalsettings",
                    name="max_result_characters",
                    field=models.PositiveIntegerField(
                        blank=True,
                        help_text="If a tool's result is longer, the agent gets its start, and can read the rest with the tool read_result. Leave it empty to send every result whole.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(200),
                            django.core.validators.MaxValueValidator(100000000),
                        ],
                        verbose_name="longest result (characters)",
                    ),
                ),
                migrations.AlterField(
                    model_name="portalsettings",
                    name="search_detail",
                    field=models.CharField(
                        choices=[
                            ("full", "Full: whole definitions"),
                            ("brief", "Brief: one line for each tool"),
                        ],
                        default="full",
                        help_text="How much search_tools tells an agent about each tool that it finds, unless the agent asks otherwise. In code mode the default is always brief.",
                        max_length=20,
                    ),
                ),
                migrations.AlterField(
                    model_name="route",
                    name="discoverable",
                    field=models.BooleanField(
                        default=False,
                        help_text="Everyone who is signed in can find it in the catalog, the page on which people look for tools, and can ask for access. They see its description, and its tools' names and descriptions.",
                    ),
                ),
                migrations.AlterField(
                    model_name="route",
                    name="learning",
                    field=models.BooleanField(
                        default=True,
                        help_text="When an agent searches and then calls a tool successfully, similar searches on this route rank that tool higher.",
                    ),
                ),
                migrations.AlterField(
                    model_name="route",
                    name="listed",
                    field=models.BooleanField(
                        default=False,
                        help_text="Anyone can find the route's name, description and URL in the portal's MCP registry, at /v0.1/servers. Listing it gives nobody the right to call its tools.",
                    ),
                ),
                migrations.AlterField(
                    model_name="route",
                    name="max_result_characters",
                    field=models.PositiveIntegerField(
                        blank=True,
                        help_text="If a tool's result is longer, the agent gets its start, and can read the rest with the tool read_result. Leave it empty to send every result whole.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(200),
                            django.core.validators.MaxValueValidator(100000000),
                        ],
                        verbose_name="longest result (characters)",
                    ),
                ),
                migrations.AlterField(
                    model_name="route",
                    name="mode",
                    field=models.CharField(
                        choices=[
                            ("full", "Full: list every tool"),
                            ("meta", "Meta: list search_tools and execute_tool"),
                            ("code", "Code: list search_tools and run_code"),
                        ],
                        default="full",
                        help_text="How an agent gets its tools. In meta mode it searches for a tool and then calls it. In code mode it searches, and then calls tools from a Python script. Both keep a long list of tools out of its context.",
                        max_length=20,
                    ),
                ),
                migrations.AlterField(
                    model_name="route",
                    name="names",
                    field=models.CharField(
                        choices=[
                            ("prefixed", "Prefixed, such as shop__find_order"),
                            ("original", "Original, such as find_order"),
                        ],
                        default="prefixed",
                        help_text="The tool names that agents see. The prefix keeps apart tools of different bundles that have the same name.",
                        max_length=20,
                    ),
                ),
                migrations.AlterField(
                    model_name="route",
                    name="public_registry",
                    field=models.BooleanField(
                        default=False,
                        help_text="Anyone may read the route document, with no key. It lists the route's bundles and tools for an outside MCP server, and holds no secrets.",
                        verbose_name="public document",
                    ),
                ),
                migrations.AlterField(
                    model_name="route",
                    name="route_key",
                    field=models.CharField(
                        help_text="The route's name, which cannot be changed later. With the key support, agents connect to /mcp/support.",
                        max_length=64,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Za-z][A-Za-z0-9_-]{0,63}\\Z",
                                "Start with a letter, go on with letters, digits, - and _, and use at most 64 of them.",
                            )
                        ],
                    ),
                ),
                migrations.AlterField(
                    model_name="route",
                    name="scoring",
                    field=models.CharField(
                        choices=[("hybrid", "Hybrid"), ("classic", "Classic")],
                        default="hybrid",
                        help_text="How search ranks the tools. Hybrid weighs meaning, keywords, example queries and what search has learned. Classic uses only meaning and matching words.",
                        max_length=20,
                    ),
                ),
                migrations.AlterField(
                    model_name="route",
                    name="search_detail",
                    field=models.CharField(
                        choices=[
                            ("full", "Full: whole definitions"),
                            ("brief", "Brief: one line for each tool"),
                        ],
                        default="full",
                        help_text="How much search_tools tells an agent about each tool that it finds, unless the agent asks otherwise. In code mode the default is always brief.",
                        max_length=20,
                    ),
                ),
                migrations.AlterField(
                    model_name="route",
                    name="team",
                    field=models.ForeignKey(
                        blank=True,
                        help_text="The team's maintainers can edit the route. It then gives only those of its tools that the team itself may use.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="own_routes",
                        to="registry.team",
                        verbose_name="owning team",
                    ),
                ),
                migrations.AlterField(
                    model_name="routebundle",
                    name="read_only",
                    field=models.BooleanField(
                        default=False,
                        help_text="Keep only the tools that are marked read-only. This also holds for tools that the server adds later.",
                        verbose_name="read-only",
                    ),
                ),
            ]
        )
    ]
