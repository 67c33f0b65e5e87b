"""Who is misranked, and how surely: statistics over scores and labels."""
