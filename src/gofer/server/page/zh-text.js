// More of the page's words in Chinese. See zh.js.

export default {
  "This server needs a token": "此服务器需要令牌",
  "Enter your token. It is kept until you sign out or close this tab.":
    "请输入令牌。退出登录或关闭此标签页后，令牌即被清除。",
  "That token was refused. Enter it again.": "令牌不正确，请重新输入。",
  "Token": "令牌",
  "Sign in": "登录",
  "Sign out": "退出登录",
  "← Back": "← 返回",
  "Choose a run": "请选择一条运行记录",
  "Ask a question, or choose a run": "提个问题，或选择一条运行记录",
  "Each run shows its thoughts, calls and results, and what the model was sent.":
    "每条记录都有思考过程、工具调用及其结果，以及发给模型的内容。",
  "Tools": "工具",
  "Ask": "发送",
  "Ask {0}": "向 {0} 提问",
  "Ask a follow-up": "继续提问",
  "Tell the run something": "给这次运行补充说明",
  "Leave a text for when the run goes on": "留言，继续运行时模型会读到",
  "Send": "发送",
  "Sent. It shows once the run takes it in.": "已发送，运行接收后会显示在上方。",
  "A run under way takes no files. Remove them, or wait for it to end.":
    "运行过程中不能添加附件。请移除附件，或等运行结束。",
  "Attach": "附件",
  "Remove {0}": "移除 {0}",
  "{0} cannot be read. Attach it again.": "无法读取 {0}，请重新添加。",
  "It was not sent. Attach {0} again.": "未能发送，请重新添加 {0}。",
  "Edit or regenerate": "编辑或重新生成",
  "Your question": "你的问题",
  "A new answer replaces this turn. What its calls did is not undone.":
    "新的回答将替换这一轮。已执行的工具调用不会撤销。",
  "The {0} later turn(s) will leave the conversation too.": "之后的 {0} 轮也将从对话中移除。",
  "An edit replaced this turn, so it is no longer in its conversation. ":
    "这一轮已被编辑替换，不再属于当前对话。",
  "Show the conversation as it stands": "查看当前对话",
  "Answered by {0}": "由 {0} 回答",
  "Show the steps": "查看步骤",
  "Show all {0} characters": "展开全部 {0} 字",
  "Show less": "收起",
  "Copy": "复制",
  "Copied": "已复制",
  "Copy the text as it was written": "复制原文",
  "The browser would not copy it": "浏览器不允许复制",
  "Image: ": "图片：",
};
