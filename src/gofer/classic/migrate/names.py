"""Which of LangChain's names gofer has, and where today's LangChain keeps the others."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


EXECUTORS = _words("AgentExecutor initialize_agent create_sql_agent create_json_agent")
"""A program that imports none of these has no classic agent, and so nothing for gofer to run."""

AGENT_API = EXECUTORS | _words("""
    AgentType load_tools create_react_agent create_tool_calling_agent create_openai_tools_agent
    create_openai_functions_agent create_structured_chat_agent create_json_chat_agent
    create_self_ask_with_search_agent RunnableWithMessageHistory ShellTool SQLDatabaseToolkit
    JsonSpec JsonToolkit GitHubAPIWrapper GitHubToolkit
""")
"""These always move with the agent. They take LangChain's objects as well as gofer's."""

MEMORIES = _words("""
    ConversationBufferMemory ConversationBufferWindowMemory BaseChatMessageHistory
    ChatMessageHistory InMemoryChatMessageHistory SQLChatMessageHistory
""")

PARTS = MEMORIES | _words("""
    ChatOpenAI OpenAI tool Tool StructuredTool BaseTool ToolException SQLDatabase
    PromptTemplate ChatPromptTemplate MessagesPlaceholder SystemMessagePromptTemplate
    HumanMessagePromptTemplate AIMessagePromptTemplate
    BaseMessage SystemMessage HumanMessage AIMessage ToolMessage
    BaseCallbackHandler AsyncCallbackHandler StreamingStdOutCallbackHandler LLMResult
    AgentAction AgentFinish AgentStep OutputParserException StrOutputParser
    OpenAIToolsAgentOutputParser ToolsAgentOutputParser OpenAIFunctionsAgentOutputParser
    format_to_openai_tool_messages format_to_tool_messages format_to_openai_function_messages
    format_to_openai_functions format_log_to_str render_text_description
""")
"""What agents are made of. LangChain refuses gofer's, so these move only if it is given none."""

BASE_CLASSES = _words("""
    BaseTool BaseCallbackHandler AsyncCallbackHandler StreamingStdOutCallbackHandler
    BaseChatMessageHistory ToolException
""")
"""The parts that gofer's version lets a program subclass."""

ONLY_IN_LANGCHAIN = _words("""
    agenerate generate_prompt get_num_tokens_from_messages get_token_ids configurable_fields
    configurable_alternatives with_retry with_listeners get_graph model_post_init run_manager
    template_format from_examples from_role_strings content_blocks tool_call_chunks
    http_client http_async_client input_types
    tool_call_schema get_input_schema run_no_throw pretty_print apredict_messages call_as_llm
""")
"""Attributes and keywords of LangChain's parts that gofer's lack."""

UNLIKE = {
    ("SQLDatabase", "run"),
    ("PromptTemplate", "from_file"),
    ("ChatOpenAI", "generate"),
    ("OpenAI", "generate"),
}
"""The same for words that other libraries use too, and so only count on one class."""

REMOVED_METHODS = _words("""
    predict apredict predict_messages apredict_messages call_as_llm bind_functions
    get_relevant_documents aget_relevant_documents
""")
"""What today's LangChain has taken away, beside calling a model or a tool like a function."""

_OWN_LOOPS = _words("""
    PlanAndExecute load_agent_executor AutoGPT BabyAGI HuggingGPT MRKLChain ReActChain
    SelfAskWithSearchChain AgentExecutorIterator
""")
_BUILDERS = AGENT_API | _words("create_xml_agent create_cohere_react_agent")

EXTRAS = {
    "sql": _words("SQLDatabase SQLDatabaseToolkit SQLChatMessageHistory create_sql_agent"),
    "github": _words("GitHubAPIWrapper GitHubToolkit"),
}

_HOMES = {
    "langchain_openai": """ChatOpenAI OpenAI AzureChatOpenAI AzureOpenAI OpenAIEmbeddings
        AzureOpenAIEmbeddings""",
    "langchain_anthropic": "ChatAnthropic",
    "langchain_ollama": "ChatOllama",
    "langchain_astradb": "AstraDBChatMessageHistory AstraDBCache AstraDBSemanticCache",
    "langchain_cohere": "ChatCohere",
    "langchain_fireworks": "ChatFireworks",
    "langchain_huggingface": "ChatHuggingFace",
    "langchain_litellm": "ChatLiteLLM ChatLiteLLMRouter",
    "langchain_perplexity": "ChatPerplexity",
    "langchain_google_vertexai": "ChatVertexAI",
    "langchain_google_community": """GoogleSearchAPIWrapper GoogleSearchRun GoogleSearchResults
        GooglePlacesAPIWrapper GooglePlacesTool GMailLoader""",
    "langchain_milvus": "Milvus",
    "langchain_mongodb": "MongoDBAtlasVectorSearch MongoDBChatMessageHistory",
    "langchain_neo4j": "Neo4jVector Neo4jChatMessageHistory",
    "langchain_experimental.tools": "PythonREPLTool PythonAstREPLTool",
    "langchain_experimental.utilities": "PythonREPL",
    "langchain_experimental.sql": "SQLDatabaseChain SQLDatabaseSequentialChain",
    "langchain_experimental.agents.agent_toolkits": """create_pandas_dataframe_agent
        create_csv_agent create_python_agent create_spark_dataframe_agent""",
    "langchain_core.agents": "AgentAction AgentFinish AgentStep",
    "langchain_core.callbacks": """BaseCallbackHandler AsyncCallbackHandler CallbackManager
        AsyncCallbackManager BaseCallbackManager Callbacks StdOutCallbackHandler
        StreamingStdOutCallbackHandler CallbackManagerForToolRun AsyncCallbackManagerForToolRun
        CallbackManagerForLLMRun AsyncCallbackManagerForLLMRun""",
    "langchain_core.chat_history": "BaseChatMessageHistory",
    "langchain_core.documents": "Document",
    "langchain_core.embeddings": "Embeddings",
    "langchain_core.exceptions": "OutputParserException",
    "langchain_core.language_models": "BaseLanguageModel BaseLLM LLM BaseChatModel SimpleChatModel",
    "langchain_core.messages": """BaseMessage SystemMessage HumanMessage AIMessage ToolMessage
        FunctionMessage ChatMessage""",
    "langchain_core.output_parsers": "StrOutputParser BaseOutputParser PydanticOutputParser",
    "langchain_core.outputs": "LLMResult Generation ChatGeneration ChatResult",
    "langchain_core.prompts": """PromptTemplate ChatPromptTemplate MessagesPlaceholder
        SystemMessagePromptTemplate HumanMessagePromptTemplate AIMessagePromptTemplate
        FewShotPromptTemplate BasePromptTemplate StringPromptTemplate BaseChatPromptTemplate""",
    "langchain_core.retrievers": "BaseRetriever",
    "langchain_core.runnables": """Runnable RunnablePassthrough RunnableLambda RunnableParallel
        RunnableMap RunnableBranch RunnableConfig""",
    "langchain_core.tools": """tool Tool StructuredTool BaseTool BaseToolkit ToolException
        create_retriever_tool render_text_description render_text_description_and_args""",
    "langchain_core.vectorstores": "VectorStore VectorStoreRetriever",
    "langchain_community.agent_toolkits.load_tools": "load_tools",
    "langchain_community.callbacks": "get_openai_callback StreamlitCallbackHandler",
    "langchain_community.chat_message_histories": "ChatMessageHistory SQLChatMessageHistory",
    "langchain_community.utilities": """SQLDatabase SerpAPIWrapper WikipediaAPIWrapper
        ArxivAPIWrapper GoogleSerperAPIWrapper""",
    "langchain_classic.base_memory": "BaseMemory",
    "langchain_classic.chains": "LLMChain LLMMathChain ConversationChain",
    "langchain_classic.embeddings": "CacheBackedEmbeddings",
    "langchain_classic.tools.render": "format_tool_to_openai_function format_tool_to_openai_tool",
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}

_STILL_IN_LANGCHAIN = _words("""
    create_agent AgentState init_chat_model init_embeddings InjectedState InjectedStore ToolRuntime
""")
_NEW_MODULES = re.compile(
    r"langchain\.(messages|mcp|rate_limiters|agents\.(middleware|structured_output))\b"
)
_INTEGRATIONS = re.compile(
    r"langchain\.(llms|chat_models|embeddings|vectorstores|document_loaders|utilities|tools)\b"
    r"(?!\.(base|render|retriever|cache)$)"
)
_SELF_CONTAINED = re.compile(
    r"\.(tools|utilities|document_loaders|embeddings|vectorstores|documents|docstore)\."
    r"|^langchain_(text_splitters|tavily|chroma)\.|(Embeddings|ConfigurableFieldSpec)$"
)
_TAKES_PARTS = re.compile(r"\.(render|format|convert)_|(?i:sql)|Toolkit$|\.Injected|QA")

GONE = {
    "BedrockChat": "use ChatBedrock from langchain_aws",
    "ChatCloudflareWorkersAI": "import it from langchain_cloudflare",
    "ChatDatabricks": "import it from databricks_langchain",
    "ChatSambaNovaCloud": "see langchain_sambanova",
    "ChatSambaStudio": "see langchain_sambanova",
    "DatabricksVectorSearch": "import it from databricks_langchain",
    "DeepLake": "use DeeplakeVectorStore from langchain_deeplake",
    "GigaChat": "import it from langchain_gigachat",
    "HanaDB": "import it from langchain_hana",
    "MatchingEngine": "use VectorSearchVectorStore from langchain_google_vertexai",
    "NeptuneOpenCypherQAChain": "use create_neptune_opencypher_qa_chain from langchain_aws",
    "NeptuneSparqlQAChain": "use create_neptune_sparql_qa_chain from langchain_aws",
    "Pinecone": "use PineconeVectorStore from langchain_pinecone",
    "PipelinePromptTemplate": "format each prompt in turn",
    "Qdrant": "use QdrantVectorStore from langchain_qdrant",
    "QdrantSparseVectorRetriever": "use QdrantVectorStore from langchain_qdrant",
    "SolarChat": "use ChatUpstage from langchain_upstage",
    "VDMS": "import it from langchain_vdms",
    "Weaviate": "use WeaviateVectorStore from langchain_weaviate",
    "convert_pydantic_to_openai_tool": "use convert_to_openai_tool",
    **dict.fromkeys(
        _words("""
            Baseten OracleSummary OracleVS Tigris TitanTakeoffPro LangChainTracerV1
            tracing_enabled try_load_from_hub
        """),
        "remove it, or find the package that has taken it over",
    ),
}
"""Names that have no home of the same name and behaviour, and what to do about each."""


def is_classic(module: str) -> bool:
    """Say whether a module is in one of the packages whose names gofer has."""
    return bool(re.match(r"langchain(_(classic|core|community|openai))?(\.|$)", module))


def is_ecosystem(module: str) -> bool:
    """Say whether a module is LangChain's, or that of a framework that is handed its objects."""
    return bool(re.match(r"(langchain\w*|langgraph|langserve|crewai|ragas)(\.|$)", module))


def has_own_loop(name: str) -> bool:
    """Say whether a name makes a whole agent, and not a pipe for an executor to run."""
    is_maker = re.fullmatch(r"create_\w*agent", name) and name not in _BUILDERS
    return bool(is_maker) or name in _OWN_LOOPS


def home_today(module: str, name: str) -> str:
    """Return the module from which today's LangChain exports a name. Most have not moved."""
    package, _, rest = module.partition(".")
    if package in ("langchain", "langchain_core") and rest.startswith("pydantic_v1"):
        return "pydantic"
    if package == "langchain_community":
        home = _HOME_OF.get(name, module)
        return module if re.match("langchain_(community|core|classic)", home) else home
    if package == "langchain_core":
        return home if (home := _HOME_OF.get(name, "")).startswith("langchain_classic") else module
    if package != "langchain" or name in _STILL_IN_LANGCHAIN or _NEW_MODULES.match(module):
        return module
    if name in _HOME_OF:
        return _HOME_OF[name]
    if rest == "text_splitter":
        return "langchain_text_splitters"
    package = "langchain_community" if _INTEGRATIONS.match(module) else "langchain_classic"
    return module.replace("langchain", package, 1)


def is_self_contained(module: str, name: str) -> bool:
    """Say whether an integration, such as a search tool, works without a model, prompt or tool."""
    path = f"{module}.{name}"
    return bool(_SELF_CONTAINED.search(path)) and not _TAKES_PARTS.search(path)
